package total

func Total(a, b int) int {
	return a - b
}
