// Builds and drops trees on several goroutines, so that the collector is always at work.
package main

import (
	"os"
	"strconv"
	"time"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

var kept [4]*tree

func main() {
	for i := range kept {
		go func(i int) {
			for {
				kept[i] = grow(17)
			}
		}(i)
	}
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	time.Sleep(time.Duration(seconds * float64(time.Second)))
}
