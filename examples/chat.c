// Answers one question through the C API, about a picture if one is given.

#include <rlx/rlx_c.h>

#include <stdio.h>
#include <stdlib.h>

static void check(rlx_status status) {
  if (status == RLX_OK)
    return;
  fprintf(stderr, "error: %s\n", rlx_last_error());
  exit(1);
}

/// Cancels the reply if it cannot be written.
static int show(const char *piece, size_t size, void *file) {
  return fwrite(piece, 1, size, file) != size || fflush(file) != 0;
}

int main(int argc, char **argv) {
  if (argc != 3 && argc != 4) {
    fputs("usage: chat-c PLAN QUESTION [IMAGE]\n", stderr);
    return 2;
  }
  rlx_model *model;
  check(rlx_model_load(argv[1], 0, &model));
  rlx_medium *image = NULL;
  if (argc == 4)
    check(rlx_medium_load(model, RLX_IMAGE, argv[3], &image));

  rlx_options *options;
  check(rlx_options_new(model, &options));
  check(rlx_options_set_number(options, "max_tokens", 100));
  check(rlx_options_set_number(options, "temperature", 0));

  const rlx_medium *media[] = {image};
  const rlx_prompt prompt = {.text = argv[2],
                             .media = media,
                             .media_count = image ? 1 : 0,
                             .options = options,
                             .on_text = show,
                             .user = stdout};
  rlx_chat *chat;
  rlx_reply *reply;
  check(rlx_chat_new(model, NULL, &chat));
  check(rlx_chat_send(chat, &prompt, &reply));
  putchar('\n');
  fprintf(stderr, "%zu tokens\n", reply->token_count);

  rlx_reply_free(reply);
  rlx_chat_free(chat);
  rlx_options_free(options);
  rlx_medium_free(image);
  rlx_model_free(model);
  return 0;
}
