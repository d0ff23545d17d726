package shop;

import java.lang.reflect.Constructor;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;

/** Usage: Graph SCENE ROUNDS. Its calls are listed in tests/src/java.rs. */
public class Graph {
    static volatile long sink;

    public static void main(String[] arguments) throws Exception {
        System.load(Paths.get("libnative.so").toAbsolutePath().toString());
        System.out.println("started");
        for (long round = 0; round < Long.parseLong(arguments[1]); round++) {
            for (String scene : arguments[0].split(",")) play(scene, round);
        }
    }

    static void play(String scene, long round) throws Exception {
        switch (scene) {
            case "split": sink = heavy(round) + light(round); break;
            case "calls": sink = calls(round); break;
            case "deep": sink = recurse(2000); break;
            case "unload": sink = round % 2 == 0 ? red(round) : tan(round); System.gc(); break;
            case "virtual": virtual(); break;
            case "threads": threads(); break;
            default: throw new IllegalArgumentException(scene);
        }
    }

    static long spin(long seed, int count) {
        for (long i = 0; i < count; i++) seed = (seed ^ seed >>> 7) * 31 + i; // the hot line
        return seed;
    }

    static long heavy(long seed) { return spin(seed, 150_000); }

    static long light(long seed) { return spin(seed, 50_000); }

    static long recurse(int depth) { return depth == 0 ? spin(sink, 200_000) : recurse(depth - 1) + 1; }

    interface Shape { long area(long seed); }

    static class Dot implements Shape { public long area(long seed) { return seed + 1; } }

    static class Box implements Shape { public long area(long seed) { return locked(seed); } }

    static class Arc implements Shape { public long area(long seed) { return (long) Math.sin(seed); } }

    static class Fan implements Shape {
        public long area(long seed) { return wide(seed, 1, 2, 3, 4, 5, 6, 7, 8, 9); }
    }

    static final Shape[] SHAPES = {new Dot(), new Box(), new Arc(), new Fan()};
    static final long[] WORDS = new long[512];
    static final RuntimeException FAILURE = new RuntimeException();

    /** Small methods, so that many samples are on the way into one or out of it. */
    static long calls(long round) {
        long sum = 0;
        for (int i = 0; i < 2000; i++) {
            // A new class now and then deoptimises this.
            sum += SHAPES[(int) (i % Math.min(4, 1 + round / 20))].area(i) + fibonacci(3);
            if (i % 16 == 0) sum += copy(i) + catcher(i) + inC(i) + größe(i);
        }
        return sum;
    }

    static long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

    static synchronized long locked(long seed) { return seed * 3; }

    /** Some arguments go on the stack. */
    static long wide(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
        return a + b * c + d * e + f * g + h * i + j;
    }

    static long copy(int seed) {
        long[] copy = new long[256 + seed % 256];
        System.arraycopy(WORDS, 0, copy, 0, copy.length);
        return copy[seed % 256];
    }

    static long catcher(long seed) {
        try {
            return thrower(seed);
        } catch (RuntimeException failure) {
            return 1;
        }
    }

    static long thrower(long seed) {
        if (seed % 32 == 0) throw FAILURE;
        return seed;
    }

    static native long inC(long seed);

    static long fromC(long seed) { return spin(seed, 200); }

    static long größe(long seed) {
        LongUnaryOperator operator = value -> spin(value + seed, 100);
        return operator.applyAsLong(seed);
    }

    static long red(long seed) throws Exception {
        LongUnaryOperator plugin = new Loader().plugin("Red");
        for (int i = 0; i < 100_000; i++) seed = plugin.applyAsLong(seed);
        return seed;
    }

    static long tan(long seed) throws Exception {
        LongUnaryOperator plugin = new Loader().plugin("Tan");
        for (int i = 0; i < 100_000; i++) seed = plugin.applyAsLong(seed);
        return seed;
    }

    static class Loader extends ClassLoader {
        LongUnaryOperator plugin(String name) throws Exception {
            byte[] bytes = Files.readAllBytes(Paths.get("plugins", name + ".class"));
            Constructor<?> maker = defineClass(null, bytes, 0, bytes.length).getDeclaredConstructor();
            maker.setAccessible(true);
            return (LongUnaryOperator) maker.newInstance();
        }
    }

    /** After the yield, most of its frames stay in the heap. */
    static long descend(int depth) {
        if (depth > 0) return descend(depth - 1) + 1;
        long sum = light(sink);
        Thread.yield();
        return sum + heavy(sum);
    }

    static void virtual() throws Exception {
        Object pool = Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (int i = 0; i < 4; i++) ((ExecutorService) pool).execute(() -> sink = descend(600));
        ((ExecutorService) pool).shutdown();
        ((ExecutorService) pool).awaitTermination(1, TimeUnit.HOURS);
    }

    static final ReentrantLock LOCK = new ReentrantLock();

    /** Starts threads that wait for ever in different ways, and works under a long name. */
    static void threads() throws Exception {
        if (!LOCK.isHeldByCurrentThread()) {
            LOCK.lock();
            Executors.newFixedThreadPool(1, job -> daemon("pool-without-any-work", job)).execute(() -> {});
            daemon("waiter-for-the-lock", Graph::contend).start();
            daemon("consumer-of-nothing", Graph::consume).start();
            daemon("Bestellungen-größer-als-𝑥", () -> { while (true) sink = heavy(sink); }).start();
        }
        Thread.sleep(1);
    }

    static void contend() { LOCK.lock(); }

    static void consume() {
        try {
            new ArrayBlockingQueue<>(1).take();
        } catch (InterruptedException stop) {
            sink = 0;
        }
    }

    static Thread daemon(String name, Runnable job) {
        Thread thread = new Thread(job, name);
        thread.setDaemon(true);
        return thread;
    }
}
