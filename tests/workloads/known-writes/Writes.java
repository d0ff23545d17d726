import java.io.FileOutputStream;
import java.io.IOException;

public class Writes {
    static final byte[] BUFFER = new byte[4096];

    static void smallWrites(FileOutputStream out) throws IOException {
        for (int i = 0; i < 3; i++) out.write(BUFFER, 0, 100);
    }

    static void largeWrite(FileOutputStream out) throws IOException {
        out.write(BUFFER);
    }

    static void pause() throws IOException {
        System.out.println();
        System.in.read();
    }

    public static void main(String[] arguments) throws IOException {
        try (FileOutputStream out = new FileOutputStream("/dev/null")) {
            pause();
            for (int round = Integer.parseInt(arguments[0]); round > 0; round--) {
                smallWrites(out);
                largeWrite(out);
            }
            pause();
        }
    }
}
