// Replays sequences of commands as CUDA graphs. A graph is a chain with one node for each command,
// so that a command whose words have changed can be patched alone. The node of a product holds a
// graph of its own, captured from cuBLAS, which is free to choose other kernels for other
// addresses.
//
// Nothing here reports an error: when a graph fails, the commands are launched one by one.
#include <string.h>

#include "kernels/gpu/cuda/session.h"
#include "src/base/map.h"

enum {
  REPLAYS = 64,      // sequences that are remembered
  FEWEST = 3,        // commands that are worth a graph
  MOST_FAILURES = 3, // after which a sequence gets no more graphs
};

typedef struct chain {
  ty_cuda_graph graph; // kept for its nodes, which name those of the executable
  ty_cuda_executable executable;
  TY_VEC(ty_cuda_node) nodes;
  ty_cuda_sequence sequence; // what the executable does now
  bool has_moved_product;
} chain;

// A training step's variables alternate between two buffers, and patching a product is slow. So
// once a product's addresses have changed, a sequence has two chains, which alternate.
typedef struct ty_cuda_replay {
  uint64_t hash, last_use; // the latter is 0 in a free entry
  int failures, current;
  chain chains[2];
} replay;

static void clear(ty_session *s, replay *r) {
  for (chain *c = r->chains; c < r->chains + TY_COUNT(r->chains); c++) {
    if (c->executable) s->cuda.cuGraphExecDestroy(c->executable); // a launch of it still finishes
    if (c->graph) s->cuda.cuGraphDestroy(c->graph);
    TY_VEC_FREE(&c->nodes);
    TY_VEC_FREE(&c->sequence.commands);
    TY_VEC_FREE(&c->sequence.words);
    *c = (chain){0};
  }
  r->current = 0;
}

void ty_cuda_forget_graphs(ty_session *s) {
  for (int i = 0; s->replays && i < REPLAYS; i++) clear(s, &s->replays[i]);
  ty_free(s->replays);
  s->replays = NULL;
}

// Of the kernels and of the sizes of products, which seldom survive a patch.
static uint64_t hash_of(const ty_cuda_sequence *sequence) {
  uint64_t hash = 0;
  const uint64_t *words = sequence->words.items;
  for (size_t i = 0; i < sequence->commands.count; i++) {
    ty_cuda_command command = sequence->commands.items[i];
    hash = ty_hash_mix(hash, ty_key(command.function) + 1);
    for (size_t j = TY_CUDA_PRODUCT_ADDRESSES; !command.function && j < command.word_count; j++)
      hash = ty_hash_mix(hash, words[j]);
    words += command.word_count;
  }
  return hash;
}

// Returns NULL for a new sequence, which replaces the least recently used one.
static replay *recall(ty_session *s, uint64_t hash) {
  if (!s->replays) s->replays = ty_alloc_zeroed(REPLAYS, sizeof(replay));
  if (!s->replays) return NULL;
  replay *oldest = s->replays;
  for (replay *r = s->replays; r < s->replays + REPLAYS; r++) {
    if (r->last_use && r->hash == hash) {
      r->last_use = ++s->clock;
      return r;
    }
    if (r->last_use < oldest->last_use) oldest = r;
  }
  clear(s, oldest);
  *oldest = (replay){.hash = hash, .last_use = ++s->clock};
  return NULL;
}

// NULL on failure. The mode leaves the host's other threads free to use CUDA meanwhile.
static ty_cuda_graph capture_product(ty_session *s, const uint64_t *words) {
  if (s->cuda.cuStreamBeginCapture_v2(s->stream, TY_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
    return NULL;
  ty_status status = ty_cublas_issue(s, words);
  ty_cuda_graph graph = NULL;
  if (s->cuda.cuStreamEndCapture(s->stream, &graph)) graph = NULL;
  if (!status) return graph;
  ty_error_free(status);
  if (graph) s->cuda.cuGraphDestroy(graph);
  return NULL;
}

// Makes node `i` do the command: a new node before the graph is instantiated, and a patch after.
static bool set_node(ty_session *s, chain *c, size_t i, ty_cuda_command command, uint64_t *words) {
  const ty_cuda_library *cuda = &s->cuda;
  ty_cuda_node *node = &c->nodes.items[i], *before = i ? node - 1 : NULL;
  if (command.function) {
    void *pointers[TY_GPU_ARGUMENTS];
    ty_cuda_launch launch = ty_cuda_launch_of(command, words, pointers);
    return !(c->executable ? cuda->cuGraphExecKernelNodeSetParams(c->executable, *node, &launch)
                           : cuda->cuGraphAddKernelNode(node, c->graph, before, i > 0, &launch));
  }
  ty_cuda_graph child = capture_product(s, words);
  if (!child) return false;
  if (c->executable) c->has_moved_product = true;
  ty_cuda_result result =
      c->executable ? cuda->cuGraphExecChildGraphNodeSetParams(c->executable, *node, child)
                    : cuda->cuGraphAddChildGraphNode(node, c->graph, before, i > 0, child);
  cuda->cuGraphDestroy(child); // both take a copy
  return !result;
}

// Sets the nodes that differ from the held commands, which at first is all of them.
static bool set_nodes(ty_session *s, chain *c) {
  uint64_t *words = s->held.words.items, *old = c->sequence.words.items;
  for (size_t i = 0; i < s->held.commands.count; i++) {
    ty_cuda_command command = s->held.commands.items[i];
    size_t bytes = command.word_count * sizeof *words;
    if (!c->executable || memcmp(old, words, bytes) != 0) {
      if (!set_node(s, c, i, command, words)) return false;
      memcpy(old, words, bytes);
    }
    words += command.word_count;
    old += command.word_count;
  }
  return true;
}

static bool build(ty_session *s, chain *c) {
  size_t count = s->held.commands.count;
  if (!TY_VEC_RESERVE(&c->nodes, count) || !TY_VEC_RESERVE(&c->sequence.commands, count) ||
      !TY_VEC_RESERVE(&c->sequence.words, s->held.words.count))
    return false;
  memcpy(c->sequence.commands.items, s->held.commands.items, count * sizeof(ty_cuda_command));
  c->nodes.count = c->sequence.commands.count = count;
  c->sequence.words.count = s->held.words.count;
  ty_cuda_graph graph;
  ty_cuda_executable executable;
  if (s->cuda.cuGraphCreate(&graph, 0)) return false;
  c->graph = graph;
  if (!set_nodes(s, c) || s->cuda.cuGraphInstantiateWithFlags(&executable, graph, 0)) return false;
  c->executable = executable;
  return true;
}

static bool patch(ty_session *s, chain *c) {
  size_t count = s->held.commands.count;
  return c->sequence.commands.count == count && // two sequences may have one hash
         !memcmp(c->sequence.commands.items, s->held.commands.items,
                 count * sizeof(ty_cuda_command)) &&
         set_nodes(s, c);
}

// A sequence runs plainly the first time. That also lets cuBLAS load its kernels outside a capture.
bool ty_cuda_replay_held(ty_session *s) {
  if (s->held.commands.count < FEWEST) return false;
  replay *r = recall(s, hash_of(&s->held));
  if (!r || r->failures == MOST_FAILURES) return false;
  if (r->chains[0].has_moved_product) r->current = !r->current;
  chain *c = &r->chains[r->current];
  bool is_ready = c->executable ? patch(s, c) : build(s, c);
  if (is_ready && !s->cuda.cuGraphLaunch(c->executable, s->stream)) return true;
  clear(s, r);
  r->failures++;
  return false;
}
