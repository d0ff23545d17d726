// run SCENE SECONDS [COUNT]: goroutines whose places and labels are known. It makes the file
// `ready` once they are under way, and writes Go's own goroutine profile to `own.txt` before that.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"
)

var (
	never = make(chan int)
	held  sync.Mutex
	sink  uint64
)

//go:noinline
func queryDB() { <-never }

//go:noinline
func reserve() { held.Lock() }

//go:noinline
func spin(turns int) {
	x := sink
	for i := 0; i < turns; i++ {
		x = x*6364136223846793005 + 1
	}
	sink = x
}

//go:noinline
func compute() {
	for {
		spin(100000)
		time.Sleep(time.Millisecond)
	}
}

func labelled(work func(), pairs ...string) {
	pprof.Do(context.Background(), pprof.Labels(pairs...), func(context.Context) { work() })
}

// Six of each eight are in queryDB.
func startWorkers(count int) {
	held.Lock()
	for i := 0; i < count; i++ {
		switch {
		case i%8 < 6:
			go labelled(queryDB, "endpoint", "/cart")
		case i == 7:
			go labelled(compute, "endpoint", "/report")
		default:
			go reserve()
		}
	}
}

//go:noinline
func left(depth int, in, out chan int) {
	if depth > 0 {
		left(depth-1, in, out)
	} else {
		out <- <-in
	}
}

//go:noinline
func right(depth int, in, out chan int) {
	var room [5]int
	if room[depth%5] = depth; depth > 0 {
		right(depth-1, in, out)
	} else {
		out <- <-in + room[0]
	}
}

// A ring whose stacks change all the time, and in which left and right never call each other.
func startRing() {
	first := make(chan int, 1)
	in := first
	for i := 0; i < 8; i++ {
		out := make(chan int, 1)
		if i == 7 {
			out = first
		}
		go func(in, out chan int) {
			for turn := 0; ; turn++ {
				left(turn%40, in, out)
				right(turn%30, in, out)
			}
		}(in, out)
		in = out
	}
	first <- 0
}

// One endpoint costs three times as much as the other. Each request has `extra` more labels.
func serve(extra int) {
	pairs := []string{"endpoint", ""}
	for i := 0; i < extra; i++ {
		pairs = append(pairs, fmt.Sprint("key", i), fmt.Sprint("größe ", i))
	}
	for {
		pairs[1] = "/cart"
		labelled(func() { spin(300000) }, pairs...)
		pairs[1] = "/login"
		labelled(func() { spin(100000) }, pairs...)
	}
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	count := 8
	if len(os.Args) > 3 {
		count, _ = strconv.Atoi(os.Args[3])
	}
	switch os.Args[1] {
	case "workers":
		// On one processor, the workers run until they park while this goroutine yields.
		processors := runtime.GOMAXPROCS(1)
		startWorkers(count)
		for i := 0; i < 10; i++ {
			runtime.Gosched()
		}
		own, _ := os.Create("own.txt")
		pprof.Lookup("goroutine").WriteTo(own, 1)
		runtime.GOMAXPROCS(processors)
	case "ring":
		startRing()
	case "serve":
		go serve(count)
	}
	os.WriteFile("ready", nil, 0o644)
	time.Sleep(time.Duration(seconds * float64(time.Second)))
}
