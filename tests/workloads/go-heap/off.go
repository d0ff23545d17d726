package main

func profile() {}
