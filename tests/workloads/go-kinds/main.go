// Each of Go's ways to leave a goroutine's stack. The arguments are the seconds, and the variants.
package main

import (
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

type node struct {
	left, right *node
}

var (
	sink     uint64
	kept     *node
	variants = map[string]func(){
		"inline": inlining, "gc": collecting, "grow": growing, "clock": clock,
		"syscall": calling, "switch": switching, "panic": panicking, "signal": signalling,
	}
)

func mix(x uint64) uint64 { return x*31 + x>>7 }

func spin(x uint64) uint64 {
	for i := 0; i < 1000000; i++ {
		x = mix(x)
	}
	return x
}

func step() { leaf() }

//go:noinline
func leaf() { sink = spin(sink) }

//go:noinline
func inlining() { step() }

func tree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

func collecting() { kept = tree(17) }

func recurse(depth int) int {
	var pad [100]int
	if depth > 0 {
		pad[depth%100] = recurse(depth - 1)
	}
	return pad[7]
}

func growing() {
	done := make(chan int)
	go func() { done <- recurse(200) }()
	<-done
}

func clock() {
	for i := 0; i < 10000; i++ {
		time.Now()
	}
}

func calling() {
	for i := 0; i < 1000; i++ {
		syscall.Access("/", 0)
	}
}

func switching() {
	ball := make(chan int)
	go func() {
		for range ball {
			runtime.Gosched()
		}
	}()
	for i := 0; i < 1000; i++ {
		ball <- i
	}
	close(ball)
}

//go:noinline
func fault(n *node) *node { return n.left }

func panicking() {
	defer func() {
		recover()
		leaf()
	}()
	kept = fault(nil)
}

var signals = make(chan os.Signal, 1)

func signalling() {
	signal.Notify(signals, syscall.SIGUSR1)
	for i := 0; i < 100; i++ {
		syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGUSR1)
	}
}

func cpuTime() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for _, name := range os.Args[2:] {
		for end := cpuTime() + seconds; cpuTime() < end; {
			variants[name]()
		}
	}
}
