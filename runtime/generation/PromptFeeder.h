#pragma once

#include "rlx/Model.h"

#include <map>

namespace rlx {

/// Feeds a prompt to a sequence, with its media's rows in place of their placeholders. A tower runs
/// only when its rows are to be fed. The arguments must outlive it.
class PromptFeeder {
public:
  /// The hash of each part of a medium, by its position.
  using Hashes = std::map<size_t, std::string>;

  /// Fails, before any tower runs, if the model cannot take the prompt.
  PromptFeeder(const Model &model, std::span<const Token> tokens, std::span<const Medium> media);

  std::span<const Token> tokens() const { return tokens_; }

  /// How much a sequence shares with the prompt, but for the last token, whose logits are needed.
  /// `held` says what media the sequence has.
  size_t shared(const Sequence &sequence, const Hashes &held) const;
  /// Keeps that, or as much of it as the sequence can go on from, and brings `held` up to date.
  void resume(Sequence &sequence, Hashes &held) const;

  /// How many tokens to feed from `begin` on: at most `most`, or else one whole picture.
  size_t chunkAt(size_t begin, size_t most) const;

  /// The next `count` tokens for a sequence that holds the prompt so far. Valid until the next
  /// call.
  Feed feedFor(Sequence &sequence, size_t count);
  /// Runs that feed.
  void feed(Sequence &sequence, size_t count, std::span<float> logits = {});

  size_t towerRuns() const { return towerRuns_; }
  double towerSeconds() const { return towerSeconds_; }

private:
  struct Placed {
    size_t end() const;

    size_t first;
    MediaPart *part;
    bool bothWays;
  };

  void place(const Model &model, MediaKind kind, std::span<const Medium> media);
  /// The part that has rows both before `position` and from it on.
  const Placed *across(size_t position) const;

  const Plan &plan_;
  std::span<const Token> tokens_;
  /// In order of position.
  std::vector<Placed> placed_;
  Hashes hashes_;
  std::vector<Span> spans_;
  std::vector<Splice> splices_;
  size_t towerRuns_ = 0;
  double towerSeconds_ = 0;
};

} // namespace rlx
