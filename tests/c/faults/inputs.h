/* Writes into the working folder:
 *
 *     images/      an image of each format, in the classes `a` and `b`
 *     masks/       their masks, as .pgm
 *     images.csv   the images with class names, and reals.txt with numbers
 *     tree.zip     class folders and list.csv; zipped.csv has a row that leads into it
 *     tree.tar     class folders, and keys.tar in the WebDataset layout
 *     classes.txt, grid.npy
 */
#pragma once

enum { INPUT_IMAGES = 8 };

void write_inputs(void);
