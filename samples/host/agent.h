// An agent is a Lua script in a state of its own, with Tycho and no way out.
#pragma once

#include <lua.h>
#include <stdbool.h>
#include <tycho.h>

enum { BALLS = 64 }; // in each frame

typedef struct agent {
  const char *path;
  lua_State *L; // has the script's table on its stack; NULL once the agent is out
} agent;

// An agent that fails prints its error and is closed. These then give false.
bool agent_open(agent *a, const char *path);
// Each ball is a position and a sideways speed. The agent says where it stands for each.
bool agent_act(agent *a, float balls[BALLS][2], float stands[BALLS]);
bool agent_learn(agent *a, float balls[BALLS][2], const float arrivals[BALLS]);
void agent_close(agent *a);

// Opens, plays and closes an agent many times, and gives false if memory has grown.
bool soak(const char *path, int count);
