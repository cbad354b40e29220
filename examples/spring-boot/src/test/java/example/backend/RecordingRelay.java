package example.backend;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Passes TCP through to the service unchanged, and keeps what the client wrote on each connection. */
final class RecordingRelay implements AutoCloseable {

    private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final List<Socket> sockets = new CopyOnWriteArrayList<>();
    private final List<ByteArrayOutputStream> recordings = new CopyOnWriteArrayList<>();

    RecordingRelay() throws IOException {
        URI target = URI.create(RiskService.URL);
        threads.submit(() -> {
            while (true) {
                Socket client = listener.accept();
                Socket service = new Socket(target.getHost(), target.getPort());
                sockets.addAll(List.of(client, service));
                var recording = new ByteArrayOutputStream();
                recordings.add(recording);
                threads.submit(() -> copy(client, service, recording));
                threads.submit(() -> copy(service, client, OutputStream.nullOutputStream()));
            }
        });
    }

    String url() {
        return "http://127.0.0.1:" + listener.getLocalPort();
    }

    List<String> connections() {
        return recordings.stream().map(recording -> recording.toString(ISO_8859_1)).toList();
    }

    /** Closes both ends when one closes, so that the client sees the service hang up. */
    private static Void copy(Socket from, Socket to, OutputStream recording) throws IOException {
        try (from; to) {
            byte[] buffer = new byte[8192];
            for (int count; (count = from.getInputStream().read(buffer)) >= 0; ) {
                recording.write(buffer, 0, count);
                to.getOutputStream().write(buffer, 0, count);
            }
        }
        return null;
    }

    @Override
    public void close() throws IOException {
        listener.close();
        for (Socket socket : sockets) {
            socket.close();
        }
        threads.shutdown();
    }
}
