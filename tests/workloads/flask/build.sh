#!/bin/bash
# Nothing to build: `cargo xtask test` installs Flask and gunicorn.
