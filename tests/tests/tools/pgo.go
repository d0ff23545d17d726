// Has calls that are too large to be inlined without a profile: two hot ones, and a cold one.
// It works for the seconds that it is given, and writes its own profile if it is also given a name.
package main

import (
	"os"
	"runtime/pprof"
	"strconv"
	"syscall"
	"time"
)

type hasher interface{ hash(uint64) uint64 }

// A value in an interface is called through a wrapper.
type fast struct{ a, b uint64 }
type other struct{ a, b uint64 }

func (f fast) hash(x uint64) uint64 {
	for i := 0; i < 4; i++ {
		x = (x^x>>30)*0xbf58476d1ce4e5b9 + f.a
		x = (x^x>>27)*0x94d049bb133111eb + f.b
		x = (x^x>>31)*0xbf58476d1ce4e5b9 + f.a
		x = (x^x>>29)*0x94d049bb133111eb + f.b
		x = (x^x>>28)*0xbf58476d1ce4e5b9 + f.a
		x = (x^x>>26)*0x94d049bb133111eb + f.b
		x = (x^x>>25)*0x94d049bb133111eb + f.b
	}
	return x
}

func (o other) hash(x uint64) uint64 { return x + o.a + o.b }

func hot[T ~uint64](x T) T {
	for i := 0; i < 4; i++ {
		x = (x^x>>30)*0xbf58476d1ce4e5b9 + 1
		x = (x^x>>27)*0x94d049bb133111eb + 2
		x = (x^x>>31)*0xbf58476d1ce4e5b9 + 3
		x = (x^x>>29)*0x94d049bb133111eb + 4
		x = (x^x>>28)*0xbf58476d1ce4e5b9 + 5
		x = (x^x>>26)*0x94d049bb133111eb + 6
		x = (x^x>>25)*0x94d049bb133111eb + 7
		x = (x^x>>24)*0x94d049bb133111eb + 8
	}
	return x
}

func cold(x uint64) uint64 {
	x = (x^x>>30)*0xbf58476d1ce4e5b9 + 1
	x = (x^x>>27)*0x94d049bb133111eb + 2
	x = (x^x>>31)*0xbf58476d1ce4e5b9 + 3
	x = (x^x>>29)*0x94d049bb133111eb + 4
	x = (x^x>>28)*0xbf58476d1ce4e5b9 + 5
	x = (x^x>>26)*0x94d049bb133111eb + 6
	x = (x^x>>25)*0x94d049bb133111eb + 7
	x = (x^x>>24)*0x94d049bb133111eb + 8
	x = (x^x>>23)*0x94d049bb133111eb + 9
	return x
}

var hashers = []hasher{fast{1, 2}, other{3, 4}}
var sink uint64

//go:noinline
func round(h hasher, x uint64) uint64 {
	for i := 0; i < 10000; i++ {
		x = hot(x)
		x = h.hash(x)
	}
	return x
}

func used() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	sink = cold(uint64(len(os.Args)))
	if len(os.Args) > 2 {
		file, _ := os.Create(os.Args[2])
		pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	for used().Seconds() < seconds {
		sink = round(hashers[len(os.Args)/9], sink)
	}
}
