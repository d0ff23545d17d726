// Allocates known amounts, one step for each line of its input, and answers each with a line.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
)

const mb = 1 << 20

var (
	kept    [][]byte
	garbage []byte
)

func block(size int) []byte { return make([]byte, size) }

//go:noinline
func keepSmall() {
	for i := 0; i < 64*mb/1024; i++ {
		kept = append(kept, block(1024))
	}
}

//go:noinline
func keepLarge() { kept = append(kept, block(24*mb)) }

//go:noinline
func churn() {
	for i := 0; i < 64*mb/4096; i++ {
		garbage = block(4096)
	}
}

func main() {
	profile()
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println("ready") {
		switch input.Text() {
		case "small":
			keepSmall()
		case "large":
			keepLarge()
		case "churn":
			churn()
		case "drop":
			kept = nil
		case "collect":
			runtime.GC()
		}
	}
}
