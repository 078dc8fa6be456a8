import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints the partition, key, event id and value of COUNT messages. Usage: Read SERVERS TOPIC COUNT */
public class Read {
    public static void main(String[] arguments) {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", arguments[0], "group.id", "java", "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(arguments[1]));
            for (int left = Integer.parseInt(arguments[2]); left > 0; ) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var id = new String(record.headers().lastHeader("id").value(), StandardCharsets.UTF_8);
                    System.out.println(record.partition() + "\t" + record.key() + "\t" + id + "\t" + record.value());
                    left--;
                }
            }
        }
    }
}
