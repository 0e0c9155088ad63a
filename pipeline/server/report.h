/* The answer to a `stats` request. */
#pragma once

#include "pipeline/server/requests.h"

/* JSON text for the caller to free, or NULL when out of memory. */
char *fl_report_new(const fl_service *service);
