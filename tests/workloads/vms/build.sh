#!/bin/bash
# Node runs this source as it is.
