package example.backend;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;

/** Gives answers that a healthy service of today does not. */
final class CannedService implements AutoCloseable {

    private record Answer(int status, Map<String, String> headers, byte[] body) {}

    private final HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    private volatile Answer answer;

    CannedService() throws IOException {
        server.createContext("/", exchange -> {
            exchange.getRequestBody().readAllBytes();
            if (answer != null) {
                answer.headers().forEach(exchange.getResponseHeaders()::add);
                exchange.sendResponseHeaders(answer.status(), answer.body().length);
                exchange.getResponseBody().write(answer.body());
                exchange.close();
            }
        });
        server.start();
    }

    String url() {
        return "http://127.0.0.1:" + server.getAddress().getPort();
    }

    void answer(int status, Map<String, String> headers, String body) {
        answer = new Answer(status, headers, body.getBytes(UTF_8));
    }

    void staySilent() {
        answer = null;
    }

    @Override
    public void close() {
        server.stop(0);
    }
}
