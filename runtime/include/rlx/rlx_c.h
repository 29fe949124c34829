// The C API, in librlx.so. docs/c-api.md introduces it.
//
// Text is UTF-8. A function that returns an rlx_status puts its result in its last argument, which
// is NULL after a failure. Each result has its own `free` function, which also takes NULL, and
// results may be freed in any order. Only a chat and a session are limited to one thread at a time.

#pragma once

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming, readability-redundant-void-arg)

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rlx_status {
  RLX_OK = 0,
  /// A file, a prompt or an option cannot be used.
  RLX_ERROR = 1,
  /// A null pointer, an unknown name, or a number that does not fit its option.
  RLX_INVALID_ARGUMENT = 2,
  /// The chat template refused the conversation.
  RLX_CHAT_REFUSED = 3,
  RLX_OUT_OF_MEMORY = 4,
} rlx_status;

/// The cause of this thread's last failure. It lives until the next.
const char *rlx_last_error(void);
const char *rlx_version(void);

// Models

/// A loaded plan of any kind: a language model, an encoder or a network.
typedef struct rlx_model rlx_model;

/// A plan holds native code, so load only those that you trust. 0 threads takes all processors.
rlx_status rlx_model_load(const char *path, int threads, rlx_model **model);
void rlx_model_free(rlx_model *model);

typedef enum rlx_media_kind { RLX_IMAGE = 0, RLX_AUDIO = 1, RLX_VIDEO = 2 } rlx_media_kind;

/// A picture, a sound or a video, ready for one language model's prompts.
typedef struct rlx_medium rlx_medium;

rlx_status rlx_medium_load(const rlx_model *model, rlx_media_kind kind, const char *path,
                           rlx_medium **medium);
/// The same from the bytes of a picture's or a sound's file.
rlx_status rlx_medium_decode(const rlx_model *model, rlx_media_kind kind, const void *bytes,
                             size_t size, rlx_medium **medium);
void rlx_medium_free(rlx_medium *medium);

// Generating

typedef struct rlx_options rlx_options;

/// Starts from the model's sampling defaults.
rlx_status rlx_options_new(const rlx_model *model, rlx_options **options);
/// Sets max_tokens, temperature, top_k, top_p, min_p, repetition_penalty, presence_penalty or
/// frequency_penalty. After a failure the options are as they were.
rlx_status rlx_options_set_number(rlx_options *options, const char *name, double value);
/// Sets json_schema or tools, which are JSON as in rlx/Session.h, or adds a stop.
rlx_status rlx_options_set_text(rlx_options *options, const char *name, const char *value);
rlx_status rlx_options_set_seed(rlx_options *options, uint64_t seed);
void rlx_options_free(rlx_options *options);

/// Receives whole characters, followed by a NUL, on the caller's thread. It is called after every
/// step, so a piece may be empty. It returns 0 to go on, and anything else to cancel.
typedef int (*rlx_text_callback)(const char *piece, size_t size, void *user);

/// What to generate from. All but `text` may be zero.
typedef struct rlx_prompt {
  const char *text;
  const rlx_medium *const *media;
  size_t media_count;
  const rlx_options *options;
  rlx_text_callback on_text;
  void *user;
} rlx_prompt;

typedef enum rlx_finish_reason {
  RLX_FINISH_STOP = 0,
  RLX_FINISH_LENGTH = 1,
  RLX_FINISH_CANCELLED = 2,
  RLX_FINISH_TOOL_CALLS = 3,
} rlx_finish_reason;

typedef struct rlx_tool_call {
  const char *name;
  /// A JSON object.
  const char *arguments;
} rlx_tool_call;

typedef struct rlx_reply {
  /// The sum of the streamed pieces, followed by a NUL.
  const char *text;
  size_t text_size;
  const char *thinking;
  const rlx_tool_call *tool_calls;
  size_t tool_call_count;
  /// Every token that was sampled.
  const int32_t *tokens;
  size_t token_count;
  size_t prompt_tokens;
  /// How many of the prompt's tokens were not computed again.
  size_t cached_tokens;
  rlx_finish_reason finish_reason;
} rlx_reply;

void rlx_reply_free(rlx_reply *reply);

/// A conversation that keeps its own messages.
typedef struct rlx_chat rlx_chat;

/// `system` is a first message, or NULL.
rlx_status rlx_chat_new(const rlx_model *model, const char *system, rlx_chat **chat);
/// The prompt is a user's message. After a failure the conversation is as it was.
rlx_status rlx_chat_send(rlx_chat *chat, const rlx_prompt *prompt, rlx_reply **reply);
void rlx_chat_free(rlx_chat *chat);

/// Takes whole prompts, and computes only what follows the part that one shares with the last.
typedef struct rlx_session rlx_session;

rlx_status rlx_session_new(const rlx_model *model, rlx_session **session);
/// The prompt is raw text to continue, with a marker such as <start_of_image> for each medium.
rlx_status rlx_session_generate(rlx_session *session, const rlx_prompt *prompt, rlx_reply **reply);
/// The prompt is JSON: {"messages": [...], "tools": [...], "chat_template_kwargs": {...}}.
rlx_status rlx_session_chat(rlx_session *session, const rlx_prompt *prompt, rlx_reply **reply);
void rlx_session_free(rlx_session *session);

// Tensors

/// Rows of `width` numbers, one after another.
typedef struct rlx_tensor {
  const float *values;
  size_t rows;
  size_t width;
} rlx_tensor;

void rlx_tensor_free(rlx_tensor *tensor);

/// A language model's logits after each of the last `rows` of `count` tokens.
rlx_status rlx_model_logits(const rlx_model *model, const int32_t *tokens, size_t count,
                            size_t rows, rlx_tensor **logits);

/// An encoder's features, or a classifier's scores, for a picture's or a sound's file.
rlx_status rlx_model_encode_file(const rlx_model *model, const char *path, rlx_tensor **features);
/// The same from the file's bytes.
rlx_status rlx_model_encode_bytes(const rlx_model *model, const void *bytes, size_t size,
                                  rlx_tensor **features);

typedef struct rlx_input {
  const char *name;
  /// Rows of the input's width, `count` numbers in all.
  const float *values;
  size_t count;
} rlx_input;

/// A network's output for its named inputs.
rlx_status rlx_model_run(const rlx_model *model, const rlx_input *inputs, size_t count,
                         rlx_tensor **output);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-use-using, readability-identifier-naming, readability-redundant-void-arg)
