// Rewrites as data: a pattern, a constraint and a result. One engine runs those that are built in
// and those of users.
#pragma once

#include "src/build/compose.h"
#include "src/passes/passes.h"
#include "src/passes/pattern.h"

typedef struct ty_rule {
  const char *name;
  const char *pattern;
  bool (*where)(const ty_match *m); // may be NULL
  // Builds the replacement before the root, with the root's origin. Returns NULL to decline; unused
  // ops that it built are erased. A number stands for a tensor filled with it.
  ty_value *(*rewrite)(ty_builder *b, const ty_match *m, const struct ty_rule *rule);
  bool is_exclusive; // whether it applies only if the other matched ops become unused
  // These are set only for a user's rule.
  const ty_frame *frame;
  void *data;
} ty_rule;

// A family of built-in rules. A rule applies only if its result has the type of the root.
typedef struct ty_rule_family {
  ty_optimization optimization;
  const ty_rule *rules; // ends with one that has no name
} ty_rule_family;

extern const ty_rule_family ty_fold_rules, ty_algebra_rules, ty_view_rules, ty_batch_norm_rules,
    ty_recognition_rules, ty_attention_rules;

// Applies a user's rules everywhere, until none applies.
ty_status ty_apply_rules(ty_context *context, ty_program *program, const ty_rule *rules,
                         size_t count);

// Whether the op is a transpose of the last two axes.
bool ty_swaps_last_axes(const ty_op *op);

// Shorthands for writing rules. `m` is the match.
#define V(name) ty_bound(m, #name)
#define ROOT (m->root->out[0])
#define REWRITE(name) static ty_value *name(ty_builder *b, const ty_match *m, const ty_rule *rule)
#define GIVES(name, value)                                                                         \
  REWRITE(name) { return value; }
