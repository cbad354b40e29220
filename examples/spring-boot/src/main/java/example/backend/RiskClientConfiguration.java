package example.backend;

import acsrisk.client.ApiClient;
import acsrisk.client.api.ModelsApi;
import acsrisk.client.api.RiskApi;
import java.net.http.HttpClient;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.http.ProblemDetail;
import org.springframework.http.client.JdkClientHttpRequestFactory;
import org.springframework.http.converter.json.ProblemDetailJacksonMixin;
import org.springframework.util.StringUtils;

@Configuration
class RiskClientConfiguration {

    @Bean
    ApiClient apiClient(RiskProperties risk) {
        var transport = new JdkClientHttpRequestFactory(
                HttpClient.newBuilder().connectTimeout(risk.connectTimeout()).build());
        transport.setReadTimeout(risk.readTimeout());

        // The generated mapper ignores unknown members. Without the mix-in, those would include
        // a problem's code and errors.
        var mapper = ApiClient.createDefaultMapper(null).rebuild()
                .addMixIn(ProblemDetail.class, ProblemDetailJacksonMixin.class)
                .build();

        var client = new ApiClient(ApiClient.buildRestClientBuilder(mapper).requestFactory(transport).build());
        client.setBasePath(risk.url());
        if (StringUtils.hasText(risk.apiKey())) {
            client.setApiKey(risk.apiKey());
        }
        return client;
    }

    @Bean
    ModelsApi modelsApi(ApiClient client) {
        return new ModelsApi(client);
    }

    @Bean
    RiskApi riskApi(ApiClient client) {
        return new RiskApi(client);
    }
}
