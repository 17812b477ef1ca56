#!/bin/sh
exec typemerge "$@"
