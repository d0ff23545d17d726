import java.io.File;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

public class Shop {
    static class Table {
        final ReentrantLock lock = new ReentrantLock();
    }

    static final Table table = new Table(), log = new Table();
    static final AtomicLongArray asked = new AtomicLongArray(4);
    static final CountDownLatch holding = new CountDownLatch(2);
    static final double[] caused = new double[4];
    static long released;
    static boolean isMonitor;

    static void pause(long microseconds) {
        long end = System.nanoTime() + 1000 * microseconds;
        while (System.nanoTime() < end) LockSupport.parkNanos(end - System.nanoTime());
    }

    static void hold(int own, long microseconds) {
        asked.set(own, 0);
        pause(microseconds);
        long time = System.nanoTime();
        for (int other = 0; other < 4; other++) {
            long since = asked.get(other);
            if (since != 0) caused[own] += time - Math.max(since, released);
        }
        released = time;
    }

    static void rebuild() {
        if (isMonitor) {
            synchronized (table) {
                hold(0, 20000);
            }
        } else {
            table.lock.lock();
            hold(0, 20000);
            table.lock.unlock();
        }
    }

    static void lookup(int own) {
        if (isMonitor) {
            synchronized (table) {
                hold(own, 1500);
            }
        } else {
            table.lock.lock();
            hold(own, 1500);
            table.lock.unlock();
        }
    }

    static void transfer(Table first, Table second) {
        synchronized (isMonitor ? first : new Object()) {
            first.lock.lock();
            holding.countDown();
            while (holding.getCount() > 0) pause(1000);
            synchronized (isMonitor ? second : new Object()) {
                second.lock.lock();
            }
        }
    }

    static Thread start(Runnable task) {
        Thread thread = new Thread(task);
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        isMonitor = arguments[0].equals("monitor");
        if (arguments[1].equals("deadlock")) {
            start(() -> transfer(table, log));
            start(() -> transfer(log, table));
            holding.await();
            new File("ready").createNewFile();
            return;
        }
        Executors.newFixedThreadPool(1).submit(() -> {}).get();
        start(() -> {
            while (true) pause(30000);
        });
        long end = System.nanoTime() + (long) (1e9 * Double.parseDouble(arguments[1]));
        Thread[] threads = new Thread[4];
        for (int number = 0; number < 4; number++) {
            int own = number;
            threads[own] = start(() -> {
                while (System.nanoTime() < end) {
                    asked.set(own, System.nanoTime());
                    if (own == 0) rebuild();
                    else lookup(own);
                    pause(300);
                }
            });
        }
        for (Thread thread : threads) thread.join();
        System.out.println(caused[0] / (caused[0] + caused[1] + caused[2] + caused[3]));
        System.in.read();
        System.exit(0);
    }
}
