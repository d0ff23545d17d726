package main

import "runtime"

// At this rate a tenth is a dozen standard deviations of what is sampled.
func profile() { runtime.MemProfileRate = 4096 }
