#pragma once

#include "rlx/Observer.h"
#include "runtime/generation/BlockFeeder.h"

namespace rlxc::cli {

/// How far a plan's numbers are from a reference's, over the windows of a text.
class Comparison {
public:
  /// A layer, or after the last of them the logits.
  struct Stage {
    /// The mean over rows of |plan - reference| / |reference|.
    double error = 0;
    /// False for the logits, and for a layer whose last sum the plan never stores. What the layer
    /// adds to the stream then stands in for it.
    bool residual = false;
    /// Whether the error is not finite, or grew far more than the plan's precision explains.
    bool diverges = false;
  };
  /// Figures are not finite if the plan's logits were not.
  struct Summary {
    size_t rows = 0;
    double meanKl = 0;
    double percentile99Kl = 0;
    double greatestKl = 0;
    double topAgreement = 0;
    double perplexity = 0;
    double referencePerplexity = 0;
    std::vector<Stage> stages;
  };

  /// Fails if the two are models of different shapes.
  Comparison(const rlx::Plan &plan, const rlx::Plan &reference, size_t blockLength);

  /// Runs a window from an empty cache, and scores the predictions of its rows from `first` on.
  void addWindow(std::span<const rlx::Token> tokens, size_t first);
  /// The same for a diffusion model. Each block follows the plain text with every second token
  /// masked, and those are scored.
  void addMaskedWindow(std::span<const rlx::Token> tokens, size_t first, rlx::Token mask);

  /// At least one row must have been scored.
  Summary summary() const;

private:
  struct Layer {
    /// Its last plain result.
    std::vector<float> output;
    bool residual = false;
    uint64_t weightBytes = 0;
    uint64_t operations = 0;
  };
  /// One of the two plans, with what it computed for the last rows that it was fed.
  struct Side : rlx::Observer {
    Side(const rlx::Plan &loaded, size_t blockLength) : plan(loaded), feeder(loaded, blockLength) {}
    void feed(rlx::Sequence &sequence, std::span<const rlx::Token> tokens);
    void observe(const rlx::DispatchReport &report) override;
    std::string shape() const;

    rlx::Plan plan;
    rlx::BlockFeeder feeder;
    std::vector<Layer> layers;
    std::vector<float> logits;
  };

  void scoreRow(size_t row, size_t rows, rlx::Token next);

  Side tested_;
  Side reference_;
  /// For each stage, how much error it may add, and the sum of its rows' errors.
  std::vector<double> allowances_;
  std::vector<double> errors_;
  std::vector<float> divergences_;
  size_t agreements_ = 0;
  double surprise_ = 0;
  double referenceSurprise_ = 0;
};

} // namespace rlxc::cli
