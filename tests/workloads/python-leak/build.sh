#!/bin/bash
# Nothing to build.
