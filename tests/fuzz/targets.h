// What libFuzzer and the property tests both run. A target takes any bytes, and aborts or throws if
// it finds a bug.
#pragma once

#include <array>
#include <vector>

#include "core/bytes.h"

namespace patchfs::fuzz {

void fuzz_token(ByteView bytes);
void fuzz_chunk(ByteView bytes);
void fuzz_segments(ByteView bytes);
void fuzz_control(ByteView bytes);
void fuzz_frame(ByteView bytes);
void fuzz_peers(ByteView bytes);
void fuzz_sponsor(ByteView bytes);
void fuzz_apply(ByteView bytes);

std::vector<Bytes> token_examples();
std::vector<Bytes> chunk_examples();
std::vector<Bytes> control_examples();
std::vector<Bytes> frame_examples();
// For the targets that read their bytes as choices, to which any bytes mean something.
std::vector<Bytes> random_examples();

struct Target {
  std::string_view name;
  void (*run)(ByteView);
  std::vector<Bytes> (*examples)();  // To mutate.
};

inline constexpr std::array kTargets{
    Target{"token", fuzz_token, token_examples},
    Target{"chunk", fuzz_chunk, chunk_examples},
    Target{"segments", fuzz_segments, random_examples},
    Target{"control", fuzz_control, control_examples},
    Target{"frame", fuzz_frame, frame_examples},
    Target{"peers", fuzz_peers, random_examples},
    Target{"sponsor", fuzz_sponsor, random_examples},
    Target{"apply", fuzz_apply, random_examples},
};

}  // namespace patchfs::fuzz
