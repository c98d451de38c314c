import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;

/** Kafka's own client, for tests. It answers each JSON line on standard input with one on standard output. */
public class JavaClient {
  static String brokers;
  static Admin admin;

  public static void main(String[] args) throws Exception {
    brokers = args[0];
    admin = Admin.create(config());
    var json = new ObjectMapper();
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line; (line = in.readLine()) != null; ) {
      try {
        out.println(json.writeValueAsString(Map.of("result", run(json.readTree(line)))));
      } catch (Exception error) {
        out.println(json.writeValueAsString(Map.of("error", error.toString())));
      }
    }
    System.exit(0);
  }

  static Map<String, Object> config() {
    return new HashMap<>(Map.of("bootstrap.servers", brokers, "retry.backoff.ms", 20));
  }

  static Object run(JsonNode ask) throws Exception {
    String topic = ask.path("topic").asText();
    int count = ask.path("partitions").asInt(1);
    switch (ask.get("do").asText()) {
      case "create" -> {
        var configs = new HashMap<String, String>();
        for (var each : ask.path("configs").properties()) configs.put(each.getKey(), each.getValue().asText());
        admin.createTopics(List.of(new NewTopic(topic, count, (short) 1).configs(configs))).all().get();
      }
      case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
      case "letGuestWrite" -> {
        var write = new AccessControlEntry("User:guest", "*", AclOperation.WRITE, AclPermissionType.ALLOW);
        admin.createAcls(List.of(
            new AclBinding(new ResourcePattern(ResourceType.TOPIC, topic, PatternType.LITERAL), write),
            new AclBinding(new ResourcePattern(ResourceType.TRANSACTIONAL_ID, topic + "-", PatternType.PREFIXED), write)))
            .all().get();
      }
      case "grow" -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(count))).all().get();
      case "trim" -> admin.deleteRecords(
          Map.of(new TopicPartition(topic, 0), RecordsToDelete.beforeOffset(ask.get("before").asLong()))).all().get();
      case "fence" -> admin.fenceProducers(List.of(ask.get("id").asText())).all().get();
      case "produce" -> produce(topic, ask);
      case "consume" -> { return consume(topic, ask.path("isolation").asText("read_committed")); }
      case "offsets" -> {
        var offsets = new TreeMap<String, Long>();
        admin.listConsumerGroupOffsets(ask.get("group").asText()).partitionsToOffsetAndMetadata().get()
            .forEach((partition, at) -> offsets.put(partition.toString(), at.offset()));
        return offsets;
      }
      case "transactions" -> {
        var states = new TreeMap<String, String>();
        for (var each : admin.listTransactions().all().get()) states.put(each.transactionalId(), each.state().toString());
        return states;
      }
      default -> throw new IllegalArgumentException(ask.toString());
    }
    return true;
  }

  static void produce(String topic, JsonNode ask) throws Exception {
    var config = config();
    String end = ask.path("transaction").asText(null);
    config.put("compression.type", ask.path("compression").asText("none"));
    if (end != null) config.put("transactional.id", "java-" + topic);
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      if (end != null) {
        producer.initTransactions();
        producer.beginTransaction();
      }
      var sent = new ArrayList<java.util.concurrent.Future<RecordMetadata>>();
      for (var each : ask.get("records")) {
        var record = new ProducerRecord<>(topic, each.has("partition") ? each.get("partition").asInt() : null,
            each.has("timestamp") ? each.get("timestamp").asLong() : null,
            each.path("key").textValue(), each.path("value").textValue());
        for (var header : each.path("headers").properties())
          record.headers().add(header.getKey(), header.getValue().asText().getBytes(StandardCharsets.UTF_8));
        sent.add(producer.send(record));
      }
      for (var each : sent) each.get();
      if ("commit".equals(end)) producer.commitTransaction();
      if ("abort".equals(end)) producer.abortTransaction();
    }
  }

  static Object consume(String topic, String isolation) {
    var config = config();
    config.putAll(Map.of("isolation.level", isolation, "fetch.max.wait.ms", 10));
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      var records = new ArrayList<Object>();
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        for (var record : consumer.poll(Duration.ofMillis(20))) {
          var headers = new HashMap<String, String>();
          for (var header : record.headers()) headers.put(header.key(), new String(header.value(), StandardCharsets.UTF_8));
          var fields = new HashMap<String, Object>(
              Map.of("partition", record.partition(), "timestamp", record.timestamp(), "headers", headers));
          fields.put("key", record.key());
          fields.put("value", record.value());
          records.add(fields);
        }
      }
      return records;
    }
  }
}
