/* The columns of a label list that `source.where` and `source.split.group` name. They are set aside
 * as declared fields are, but naming a column there does not say that it holds no labels. In
 * file,breed,fold a filter on breed must not make the folds the labels. So without source.columns
 * the headings have to make the choice evident. */
#include <string.h>

#include "pipeline/dataset/layouts/lists/list_layout.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

static const char *const label_headings[] = {"label",    "labels", "class", "class_id",
                                             "category", "target", "y",     NULL};

static const char *const selector_headings[] = {
    "fold",     "kfold", "split",    "set",     "subset",     "partition", "usage",      "is_valid",
    "is_train", "group", "group_id", "patient", "patient_id", "subject",   "subject_id", NULL,
};

static const char *heading_of(const fl_csv_row *header, int column)
{
    if (header && column < header->cells.count && *header->cells.at[column])
        return header->cells.at[column];
    /* A heading that was set aside is blank among the cells. */
    return header && column < header->verbatim.count ? header->verbatim.at[column] : "";
}

static bool is_declared(const fl_list_head *h, int column)
{
    for (int i = 0; i < h->opts->field_count; i++)
        if (h->field_columns[i] == column && !h->opts->fields[i].selector_of)
            return true;
    return false;
}

static bool may_hold_labels(const fl_list_head *h, const fl_list_layout *layout, int field)
{
    int column = h->field_columns[field];
    if (fl_selector_is_of_size(&h->opts->fields[field]))
        return false;
    return column != layout->path_column && column != layout->mask_column &&
           !is_declared(h, column) &&
           !fl_text_is_among(h->opts->fields[field].from, selector_headings);
}

static fl_status refuse_doubt(const fl_field_opts *selector, fl_error *err)
{
    fl_error_name_field(err, selector);
    return fl_error_append(err, ", a column that may or may not hold labels; name the path's "
                                "column, and then any labels', in source.columns");
}

static fl_status choose_label_column(const fl_list_head *h, const fl_csv_row *header,
                                     fl_list_layout *layout, int *columns, fl_error *err)
{
    int doubtful = -1, count = layout->label_columns.count;
    if (count == 1 && fl_text_is_among(heading_of(header, columns[0]), label_headings))
        return FL_OK;
    for (int i = 0; i < h->opts->field_count; i++) {
        if (!may_hold_labels(h, layout, i))
            continue;
        if (count > 0 || (doubtful >= 0 && doubtful != h->field_columns[i]))
            return refuse_doubt(&h->opts->fields[i], err);
        doubtful = h->field_columns[i];
    }
    /* The only column that could hold labels does so, as it does without a filter. */
    if (doubtful >= 0) {
        columns[layout->label_columns.count++] = doubtful;
        layout->min_cells = FL_MAX(layout->min_cells, doubtful + 1);
    }
    return FL_OK;
}

/* The keys `label` and `class` are not set aside. One that heads a column other than the label's
 * has to mean that column. */
static fl_status add_label_key_columns(fl_builder *builder, const fl_csv_row *header,
                                       fl_ints labels, fl_error *err)
{
    fl_field_opts selectors[FL_MAX_SELECTORS];
    int count = fl_source_selectors(builder->opts, selectors);
    for (const fl_field_opts *selector = selectors; selector < selectors + count; selector++) {
        if (!fl_selector_may_be_label(builder->opts, selector))
            continue;
        int column = fl_list_find_column(header, selector->from);
        if (column < 0 || (labels.count == 1 && *labels.at == column))
            continue;
        fl_column_builder *added;
        FL_TRY(fl_builder_add_inline(builder, selector->from, &added, err));
        added->number = column + 1;
    }
    return FL_OK;
}

static fl_status keep_label_headings(fl_builder *builder, const fl_csv_row *header, fl_ints columns,
                                     fl_error *err)
{
    const char **headings = fl_arena_alloc(&builder->arena, columns.count * sizeof *headings);
    for (int i = 0; headings && i < columns.count; i++)
        if (!(headings[i] =
                  fl_text_format(&builder->arena, "%s", heading_of(header, columns.at[i]))))
            return fl_fail_memory(err);
    builder->label_headings = (fl_texts){columns.count, headings};
    return headings ? FL_OK : fl_fail_memory(err);
}

fl_status fl_list_resolve_selectors(fl_builder *builder, const fl_list_head *h,
                                    const fl_csv_row *header, fl_list_layout *layout, int *columns,
                                    fl_error *err)
{
    if (h->opts->columns.count == 0)
        FL_TRY(choose_label_column(h, header, layout, columns, err));
    for (int i = 0; i < h->opts->field_count; i++)
        if (!is_declared(h, h->field_columns[i]))
            layout->min_written_cells = FL_MAX(layout->min_written_cells, h->field_columns[i] + 1);
    bool are_read =
        h->opts->label_from == FL_FROM_AUTO || h->opts->label_from == FL_FROM_FIRST_WORD;
    fl_ints labels = are_read ? layout->label_columns : (fl_ints){0};
    FL_TRY(add_label_key_columns(builder, header, labels, err));
    return header ? keep_label_headings(builder, header, labels, err) : FL_OK;
}
