/* Tells `zia status` about this mount: whoever connects to its socket gets one JSON object. */
#pragma once

#include "ziafs/daemon/options.h"

MUST_CHECK int status_start(const struct options *options);
void status_stop(void);
