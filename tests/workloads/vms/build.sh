#!/bin/bash
# Node and Java run these sources as they are.
