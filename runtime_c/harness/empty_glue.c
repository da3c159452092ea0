/* The baseline: what this program costs is the harness's own, and is taken off every measurement. */
#include "harness.h"

void harness_load(void)
{
}

void harness_run(void)
{
}

void harness_store(void)
{
}
