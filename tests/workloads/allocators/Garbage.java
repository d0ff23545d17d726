/** Makes 300 MB of arrays and 100 MB of small objects. */
public class Garbage {
    static final class Order {
        long number, price, count, customer, time, state;
    }

    static volatile Object last;

    static void buffers() {
        for (int i = 0; i < 300_000; i++) last = new byte[1000 - 16];
    }

    static void orders() {
        for (int i = 0; i < 100_000_000 / 64; i++) last = new Order();
    }

    public static void main(String[] arguments) throws Exception {
        buffers();
        orders();
        new java.io.File("done").createNewFile();
        Thread.sleep(600_000);
    }
}
