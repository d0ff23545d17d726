package main

import (
	"bytes"
	"fmt"
	"math/rand"
	"sort"
	"time"
)

const workers, orderCount, pageCount = 2, 4000, 200

type order struct{ id, cents int }

func render() []byte {
	var orders []*order
	for id := 0; id < orderCount; id++ {
		orders = append(orders, &order{id, rand.Intn(100000)})
	}
	sort.Slice(orders, func(i, j int) bool { return orders[i].cents < orders[j].cents })
	var page bytes.Buffer
	for _, it := range orders {
		fmt.Fprintf(&page, "<li>%d: %.2f</li>", it.id, float64(it.cents)/100)
	}
	return page.Bytes()
}

func remember(cache []string, page []byte) []string {
	if len(cache) == pageCount {
		cache = nil
	}
	return append(cache, string(page))
}

func handle(cache []string) []string {
	return remember(cache, render())
}

func serve() {
	var cache []string
	for {
		cache = handle(cache)
		time.Sleep(time.Duration(2000+rand.Intn(8000)) * time.Microsecond)
	}
}

func main() {
	for i := 0; i < workers; i++ {
		go serve()
	}
	select {}
}
