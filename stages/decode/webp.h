/* What the WebP codec shares with TIFF, whose tiles may be WebP files. */
#pragma once

#include "stages/decode/codec.h"

bool fl_webp_is_lossy(fl_bytes file);
