package example.backend;

import acsrisk.client.model.FieldMessage;
import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.web.ErrorResponseException;

/** The backend's own refusal, with field errors in the shape of the service's. */
class Refusal extends ErrorResponseException {

    Refusal(HttpStatus status, List<FieldMessage> errors) {
        super(status);
        setDetail("Nothing was stored: see errors.");
        getBody().setProperty("errors", errors);
    }

    static Refusal of(HttpStatus status, String field, String code, String message) {
        return new Refusal(status, List.of(error(field, code, message)));
    }

    static FieldMessage error(String field, String code, String message) {
        return new FieldMessage().field(field).code(code).message(message);
    }
}
