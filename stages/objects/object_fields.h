/* The types of the built-in fields of a dataset with annotations. `boxes` attaches the objects to
 * the plan, so every such schema has it, with the annotations' column. */
#pragma once

#include "stages/fields/field.h"

extern const fl_field_type fl_field_boxes, fl_field_box_labels, fl_field_crowds, fl_field_keypoints,
    fl_field_instance_masks, fl_field_image_id, fl_field_image_text_id;
