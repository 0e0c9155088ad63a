#pragma once

/* Prints how long each variant of each kernel takes on a photo of typical size. */
void time_variants(void);
