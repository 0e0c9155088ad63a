/* The text of page.html, built in. */
#pragma once

extern const char fl_page[];
