package example.backend;

import java.sql.ResultSet;
import java.time.OffsetDateTime;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.http.HttpStatus;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.server.ResponseStatusException;
import tools.jackson.databind.json.JsonMapper;

@Repository
class PatientRepository {

    private final JdbcClient jdbc;
    private final JsonMapper json;

    PatientRepository(JdbcClient jdbc, JsonMapper json) {
        this.jdbc = jdbc;
        this.json = json;
    }

    /** One statement, so that it never sees half of an entry. */
    Patient get(String patientId) {
        var admissions = new LinkedHashMap<String, Admission>();
        jdbc.sql("""
                select a.admission_id, a.admitted_at, m.section, m.name, m.value_and_unit
                from admission a
                left join measurement m on m.patient_id = a.patient_id and m.admission_id = a.admission_id
                where a.patient_id = ?
                order by a.admitted_at, a.admission_id""")
                .param(patientId)
                .query((ResultSet row) -> {
                    var admittedAt = row.getObject("admitted_at", OffsetDateTime.class).toInstant();
                    var admission = admissions.computeIfAbsent(row.getString("admission_id"),
                            id -> new Admission(id, admittedAt, new EnumMap<>(Section.class)));
                    if (row.getString("name") != null) {
                        var measurement = json.readValue(row.getString("value_and_unit"), Measurement.class);
                        admission.sections()
                                .computeIfAbsent(Section.valueOf(row.getString("section")), any -> new TreeMap<>())
                                .put(row.getString("name"), measurement);
                    }
                });
        if (admissions.isEmpty()) {
            throw new ResponseStatusException(HttpStatus.NOT_FOUND, "No such patient.");
        }
        return new Patient(patientId, List.copyOf(admissions.values()));
    }

    /** Not a transaction: in PostgreSQL the failed insert would abort it. */
    void admit(String patientId, String admissionId, OffsetDateTime admittedAt) {
        try {
            jdbc.sql("insert into admission (admitted_at, patient_id, admission_id) values (?, ?, ?)")
                    .params(admittedAt, patientId, admissionId).update();
        } catch (DuplicateKeyException alreadyAdmitted) {
            jdbc.sql("update admission set admitted_at = ? where patient_id = ? and admission_id = ?")
                    .params(admittedAt, patientId, admissionId).update();
        }
    }

    /** Replaces what the entry names, clears what it sets to null, and keeps the rest. */
    @Transactional
    void enter(String patientId, String admissionId, Section section, Map<String, Measurement> entry) {
        lock(patientId, admissionId);
        entry.forEach((name, measurement) -> {
            refuseIfInAnotherSection(patientId, admissionId, section, name);
            jdbc.sql("delete from measurement where patient_id = ? and admission_id = ? and name = ?")
                    .params(patientId, admissionId, name).update();
            if (measurement != null) {
                jdbc.sql("""
                        insert into measurement (patient_id, admission_id, name, section, value_and_unit)
                        values (?, ?, ?, ?, ?)""")
                        .params(patientId, admissionId, name, section.name(), json.writeValueAsString(measurement))
                        .update();
            }
        });
    }

    /** Entries to one admission take turns. */
    private void lock(String patientId, String admissionId) {
        jdbc.sql("select admission_id from admission where patient_id = ? and admission_id = ? for update")
                .params(patientId, admissionId).query(String.class).optional()
                .orElseThrow(() -> new ResponseStatusException(HttpStatus.NOT_FOUND, "No such admission."));
    }

    private void refuseIfInAnotherSection(String patientId, String admissionId, Section section, String name) {
        var owner = jdbc.sql("select section from measurement where patient_id = ? and admission_id = ? and name = ?")
                .params(patientId, admissionId, name).query(String.class).optional()
                .map(Section::valueOf).orElse(section);
        if (owner != section) {
            throw Refusal.of(HttpStatus.CONFLICT, name, "IN_ANOTHER_SECTION",
                    "This name is recorded in " + owner.slug() + ". Change or clear it there.");
        }
    }
}
