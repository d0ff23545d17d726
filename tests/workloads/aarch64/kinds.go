// Go's frames on AArch64: none, large ones, the system stack, the vDSO and preemption.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink []byte

//go:noinline
func leaf(turns int) (sum int) {
	for i := 0; i < turns; i++ {
		sum += i * i
	}
	return sum
}

//go:noinline
func large(index int) int {
	var pad [4000]int
	pad[index] = leaf(1000000)
	return pad[index/2]
}

//go:noinline
func allocate() {
	for i := 0; i < 10; i++ {
		sink = make([]byte, 40000)
	}
}

//go:noinline
func clock() {
	for i := 0; i < 2000; i++ {
		time.Now()
	}
}

// Work that is measured by it yields as many samples on a busy machine as on an idle one.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	runtime.GOMAXPROCS(1)
	seconds, _ := strconv.Atoi(os.Args[1])
	for cpuTime() < time.Duration(seconds)*time.Second {
		large(1)
		allocate()
		clock()
	}
}
