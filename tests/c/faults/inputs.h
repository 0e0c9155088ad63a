/* Writes into the working folder:
 *
 *     images/      a picture of each format, in the classes `a` and `b`
 *     masks/       their masks, as .pgm
 *     images.csv   the pictures with class names, and reals.txt with numbers
 *     tree.tar     class folders, and keys.tar in the WebDataset layout
 *     classes.txt, grid.npy
 */
#pragma once

enum { INPUT_PICTURES = 8 };

void write_inputs(void);
