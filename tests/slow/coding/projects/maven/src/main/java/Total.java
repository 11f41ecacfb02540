class Total {
    static int of(int a, int b) {
        return a - b;
    }
}
