package example.backend;

import static example.backend.RiskService.KEY;
import static example.backend.RiskService.MODEL;
import static example.backend.RiskService.URL;
import static org.assertj.core.api.Assertions.assertThat;

import acsrisk.client.api.ModelsApi;
import acsrisk.client.api.RiskApi;
import acsrisk.client.model.AttributionsRequest;
import acsrisk.client.model.ImputedValue;
import acsrisk.client.model.Prediction;
import acsrisk.client.model.PredictionRequest;
import java.io.IOException;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What a Java client really writes, and that the service takes it. */
class WireIT {

    @AutoClose
    private final RecordingRelay relay = new RecordingRelay();
    private final RiskApi risks = new RiskApi(RiskService.client(relay.url(), KEY));
    private final Map<String, Object> example =
            new ModelsApi(RiskService.client(URL, KEY)).getModel(MODEL, null).getExample();

    WireIT() throws IOException {}

    @Test
    void aChunkedBodyIsAnswered() {
        assertThat(predict().getOutcomes()).hasSize(1);
        assertThat(written()).containsIgnoringCase("\r\nTransfer-Encoding: chunked\r\n")
                .doesNotContainIgnoringCase("Content-Length")
                .endsWith("\r\n0\r\n\r\n");
    }

    @Test
    void anOfferOfH2cIsPassedOver() {
        assertThat(predict()).isEqualTo(predict());
        assertThat(written().split("(?=POST /)")).hasSize(2)
                .allSatisfy(request -> assertThat(request).contains(" HTTP/1.1\r\n", "\r\nUpgrade: h2c\r\n"));
    }

    @Test
    void nullsMeanAbsent() {
        example.put("weight", null);
        var answer = risks.attribute(MODEL, new AttributionsRequest().features(example), null);
        assertThat(answer.getImputed()).extracting(ImputedValue::getFeature).contains("weight");
        String withoutChunkSizes = written().replaceAll("\r\n\\p{XDigit}+\r\n", "");
        assertThat(withoutChunkSizes)
                .contains("\"weight\":null", "\"units\":null", "\"history\":null", "\"scenario\":null");
    }

    @Test
    void theKeyIsSentInItsHeader() {
        predict();
        assertThat(written()).contains("\r\nX-API-Key: " + KEY + "\r\n");
    }

    @Test
    void aConnectionIsReusedAfterIdling() throws InterruptedException {
        var first = predict();
        Thread.sleep(5_000); // Stock gunicorn hangs up after 2 s.
        assertThat(predict()).isEqualTo(first);
        assertThat(written().split("(?=POST /)")).hasSize(2);
    }

    private Prediction predict() {
        return risks.predict(MODEL, new PredictionRequest().features(example), null);
    }

    /** Fails unless everything went over one connection. */
    private String written() {
        assertThat(relay.connections()).hasSize(1);
        return relay.connections().get(0);
    }
}
