/* How a daemon gets at tables that only Python can read. Clients, the command and the dataset all
 * use these names. */
#pragma once

/* The environment variable that names the Python whose pyarrow opens Parquet and Arrow files. */
#define FL_PYTHON_VARIABLE "FEEDLINE_PYTHON"

/* A table from the trainer's memory reaches its daemon as this descriptor. As a path, and so in
 * messages, it has the name below. */
enum { FL_TABLE_DESCRIPTOR = 6 };
#define FL_TABLE_IN_MEMORY "<data in memory>"
