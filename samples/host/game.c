// A game of goalkeepers. Balls cross a pitch and bounce off its sides; each keeper is a Lua script
// that sees the shot, chooses where to stand, and learns from where the ball arrived.
//
//   keepers agents/*.lua
//   keepers --soak 1000 agents/linear.lua
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"

enum { MOST_AGENTS = 16, FRAMES = 600, FRAMES_A_ROW = 50, COLUMN = 14 };
static const float REACH = 0.1f;

// From -1 to 1, and the same in every game.
static float draw(void) {
  static uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return (float)(state >> 8) / (1 << 23) - 1;
}

// The sides are at -1 and 1.
static void shoot(float balls[BALLS][2], float arrivals[BALLS]) {
  for (int i = 0; i < BALLS; i++) {
    balls[i][0] = draw(), balls[i][1] = 1.5f * draw();
    float straight = balls[i][0] + balls[i][1];
    arrivals[i] = fabsf(straight) <= 1 ? straight : copysignf(2, straight) - straight;
  }
}

static int play(agent *keeper, float balls[BALLS][2], const float arrivals[BALLS]) {
  float stands[BALLS];
  if (!keeper->L || !agent_act(keeper, balls, stands)) return 0;
  int saves = 0;
  for (int i = 0; i < BALLS; i++) saves += fabsf(stands[i] - arrivals[i]) <= REACH;
  agent_learn(keeper, balls, arrivals);
  return saves;
}

static void show_saves(int frame, const agent *keepers, const int *saves, int count) {
  printf("%5d", frame);
  for (int i = 0; i < count; i++)
    if (keepers[i].L) printf("%*d%%", COLUMN - 1, 100 * saves[i] / (BALLS * FRAMES_A_ROW));
    else printf("%*s", COLUMN, "out");
  printf("\n");
}

static void run_game(char **paths, int count) {
  agent keepers[MOST_AGENTS];
  int saves[MOST_AGENTS] = {0};
  for (int i = 0; i < count; i++) agent_open(&keepers[i], paths[i]);
  printf("frame");
  for (int i = 0; i < count; i++)
    printf("%*s", COLUMN, strrchr(paths[i], '/') ? strrchr(paths[i], '/') + 1 : paths[i]);
  printf("\n");

  for (int frame = 1; frame <= FRAMES; frame++) {
    float balls[BALLS][2], arrivals[BALLS];
    shoot(balls, arrivals);
    for (int i = 0; i < count; i++) saves[i] += play(&keepers[i], balls, arrivals);
    if (frame % FRAMES_A_ROW) continue;
    show_saves(frame, keepers, saves, count);
    memset(saves, 0, sizeof saves);
  }
  for (int i = 0; i < count; i++) agent_close(&keepers[i]);
}

int main(int argc, char **argv) {
  int states = argc == 4 && strcmp(argv[1], "--soak") == 0 ? (int)strtol(argv[2], NULL, 10) : 0;
  if (states > 0) return !soak(argv[3], states);
  if (argc < 2 || argc > 1 + MOST_AGENTS || argv[1][0] == '-') {
    fprintf(stderr, "usage: keepers SCRIPT...  (up to %d)\n", MOST_AGENTS);
    fprintf(stderr, "       keepers --soak COUNT SCRIPT\n");
    return 2;
  }
  run_game(argv + 1, argc - 1);
  return 0;
}
