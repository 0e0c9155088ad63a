#pragma once

/* Prints what each variant of each kernel costs on typical images: its time, or else its
 * instructions if `counter` is the file in which tests/arm/count_instructions.c counts them. */
void time_variants(const char *counter);
