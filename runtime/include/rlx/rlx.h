#pragma once

// The whole public API. A program that only runs tensors needs just rlx/Plan.h or rlx/Network.h.

#include "rlx/Audio.h"
#include "rlx/Chat.h"
#include "rlx/ChatRefused.h"
#include "rlx/Diffusion.h"
#include "rlx/Encoder.h"
#include "rlx/Error.h"
#include "rlx/Image.h"
#include "rlx/Media.h"
#include "rlx/Model.h"
#include "rlx/Network.h"
#include "rlx/Observer.h"
#include "rlx/Plan.h"
#include "rlx/Sampling.h"
#include "rlx/Session.h"
#include "rlx/TextCodec.h"
#include "rlx/Video.h"
