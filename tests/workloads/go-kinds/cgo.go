package main

// void c_outer(int turns);
// void c_thread(void);
import "C"

func init() {
	variants["cgo"] = func() { C.c_outer(0) }
	variants["callback"] = func() { C.c_outer(2) }
	variants["thread"] = func() { C.c_thread() }
}

//export goBack
func goBack(turns C.int) {
	leaf()
	C.c_outer(turns)
}
