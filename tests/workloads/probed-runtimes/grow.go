// Goroutines whose stacks grow, and so move, within the calls that are probed.
package main

import (
	"runtime"
	"sync"
	"time"
)

//go:noinline
func descend(depth int, bytes int) int {
	var pad [512]byte
	if depth == 0 {
		runtime.Gosched()
		return bytes
	}
	pad[depth] = 1
	return descend(depth-1, bytes) + int(pad[bytes%512])
}

//go:noinline
func crunch() (sum int) {
	for end := time.Now().Add(200 * time.Millisecond); time.Now().Before(end); {
		for i := 0; i < 1000000; i++ {
			sum += i ^ sum>>3
		}
	}
	return sum
}

//go:noinline
func handle(id int) int {
	if id == 0 {
		crunch()
	}
	return descend(49, 10)
}

func main() {
	var all sync.WaitGroup
	for id := 0; id < 20; id++ {
		all.Add(1)
		go func(id int) {
			defer all.Done()
			handle(id)
		}(id)
	}
	all.Wait()
}
