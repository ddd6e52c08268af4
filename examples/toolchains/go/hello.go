package main

import "fmt"

func main() { fmt.Println("hello,", 6*7) }
