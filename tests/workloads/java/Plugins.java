package shop;

import java.util.function.LongUnaryOperator;

/** It and {@link Tan} have one shape, so each gets the addresses that the other has left. */
class Red implements LongUnaryOperator {
    public long applyAsLong(long seed) {
        return work(seed) + 1;
    }

    static long work(long seed) {
        for (int i = 0; i < 50; i++) seed = seed * 31 + i;
        return seed;
    }
}

class Tan implements LongUnaryOperator {
    public long applyAsLong(long seed) {
        return work(seed) + 1;
    }

    static long work(long seed) {
        for (int i = 0; i < 50; i++) seed = seed * 31 + i;
        return seed;
    }
}
