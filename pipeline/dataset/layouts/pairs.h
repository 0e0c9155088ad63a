/* Finds each sample's partners: the files of the declared fields of type image and mask.
 *
 *     the field has          its partners are                             found by
 *     `folder` alone         in that folder, under their images' names    this file
 *     `from` in a list       at the paths in that column                  this file
 *     `from` in a table      in that column, or at its paths              tables/table_layout.c
 *     `from` otherwise       beside their images                          sidecars.h
 *
 * - A partner is never a sample.
 * - A sample without a partner stays, with an absent value. Only a field that no sample has is
 *   refused, since its options are then wrong. */
#pragma once

#include "pipeline/dataset/layouts/layouts.h"

/* Before the source is listed: gives the builder options without the fields that go by name, which
 * are no concern of a layout. The caller puts the old options back afterwards. */
fl_status fl_pairs_start(fl_builder *builder, fl_path_kind kind, fl_error *err);

/* Ends the message that says that a source has no images, if a field may have taken them. */
void fl_pairs_explain_empty(const fl_builder *builder, fl_error *err);

/* After the source is listed: adds the columns. */
fl_status fl_pairs_finish(fl_builder *builder, fl_path_kind kind, const fl_log *log, fl_error *err);
