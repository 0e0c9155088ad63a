/* Joins the server to the monitor: tells it what happens, and asks it for the statistics. */
#pragma once

#include "pipeline/server/requests.h"

/* After the scheduler has been set up; the server frees its monitor. */
fl_status fl_report_start(fl_service *service, fl_error *err);

/* A `get` or a `ping`, before it is acted on. */
void fl_report_request(fl_service *service, fl_session *session, const fl_message *message);

/* Before the server waits: notes what goes on meanwhile. */
void fl_report_round(fl_service *service);

/* The caller owns the result, which is NULL when out of memory. */
json_t *fl_report_new(const fl_service *service);

/* One line with the rate and the verdict, unless there is no trainer. */
void fl_report_log(const fl_service *service, const fl_log *log);
